//! The `simulate` command.

fn main() -> std::process::ExitCode {
    cfg_select! {
        all(target_os = "linux", target_env = "gnu", target_pointer_width = "64") => tupled_simulation::main(),
        _ => {
            eprintln!("the simulation needs 64-bit Linux with the GNU C library");
            77.into()
        }
    }
}

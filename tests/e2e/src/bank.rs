//! A bank whose transfers are transactions. Each also writes a receipt, so an audit can account for every cent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tupled::{Code, Entry, Mode, Result, Space};

pub const ACCOUNTS: usize = 100;
pub const OPENING_BALANCE: i64 = 1000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Account {
    pub number: usize,
    pub balance: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub serial: u64,
    pub payer: usize,
    pub payee: usize,
    pub amount: i64,
}

pub async fn open_accounts(space: &Space) {
    let steps = (0..ACCOUNTS).map(|number| {
        tupled::Step::write("account", Account { number, balance: OPENING_BALANCE }).key(number.to_string())
    });
    space.atomic(steps).await.unwrap();
}

/// Tries one random transfer, and gives its receipt's serial if it is known to have committed.
pub async fn transfer(space: &Space, mode: Mode, random: &mut fastrand::Rng) -> Option<u64> {
    let payer = random.usize(..ACCOUNTS);
    let payee = (payer + random.usize(1..ACCOUNTS)) % ACCOUNTS;
    let receipt = Receipt { serial: random.u64(..), payer, payee, amount: random.i64(1..100) };
    match try_transfer(space, mode, receipt).await {
        Ok(committed) => committed.then_some(receipt.serial),
        Err(error) if matches!(error.code(), Code::Conflict | Code::Lost | Code::TryAgain | Code::InDoubt) => None,
        Err(error) => panic!("a transfer was refused: {error}"),
    }
}

async fn try_transfer(space: &Space, mode: Mode, receipt: Receipt) -> Result<bool> {
    let txn = space.begin().mode(mode).lease("2s").await?;
    for (number, change) in [(receipt.payer, -receipt.amount), (receipt.payee, receipt.amount)] {
        // Two transfers may each hold the account that the other wants, so neither waits long.
        let Some(account) = txn.take::<Account>("account").key(number.to_string()).wait("20ms").await? else {
            return Ok(false);
        };
        let balance = account.data.balance + change;
        txn.write("account", Account { number, balance }).key(number.to_string()).await?;
    }
    txn.write("receipt", receipt).await?;
    txn.commit().await.map(|()| true)
}

/// Checks a bank at rest, and gives the serials of its receipts.
pub async fn audit(space: &Space) -> BTreeSet<u64> {
    // This also waits for the transactions of dead clients to lapse.
    let whole = space.read::<Account>("account").limit(2 * ACCOUNTS as u32).min(ACCOUNTS as u32);
    crate::patience::soon("every account to be ready", whole).await.unwrap();
    let accounts = space.list("account").all().await.unwrap();
    check(&accounts, &space.list("receipt").limit(1000).all().await.unwrap())
}

/// Checks that each account exists once and agrees with the receipts, and gives their serials.
pub fn check(accounts: &[Entry<Account>], receipts: &[Entry<Receipt>]) -> BTreeSet<u64> {
    let mut expected: Vec<_> = (0..ACCOUNTS).map(|number| (number, OPENING_BALANCE)).collect();
    let mut serials = BTreeSet::new();
    for Entry { data: receipt, .. } in receipts {
        assert!(serials.insert(receipt.serial), "{receipt:?} was applied twice");
        expected[receipt.payer].1 -= receipt.amount;
        expected[receipt.payee].1 += receipt.amount;
    }
    let mut found: Vec<_> = accounts.iter().map(|account| (account.data.number, account.data.balance)).collect();
    found.sort_unstable();
    assert_eq!(found.iter().map(|(_, balance)| balance).sum::<i64>(), ACCOUNTS as i64 * OPENING_BALANCE);
    assert_eq!(found, expected);
    serials
}

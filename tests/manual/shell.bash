# Sourced before a page's commands, so that they can run as they are written. Any that fails ends the page.
set -eu -o pipefail

eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "never came true: $*" >&2; exit 1; }
        sleep 0.02
    done
}

is_running() { kill -0 "$1" 2>/dev/null; }

declare -A servers

# Starts a server in the background, in place of the one at its address.
serve() {
    local address=127.0.0.1:8875 log
    [[ "$*" =~ --listen\ ([^ ]+) ]] && address=${BASH_REMATCH[1]/0.0.0.0/127.0.0.1}
    if [[ -v servers[$address] ]]; then
        kill "${servers[$address]}"
        wait "${servers[$address]}" || exit
    fi
    log=$(mktemp -p .)
    "$TUPLED_BIN" serve "$@" 2>"$log" &
    servers[$address]=$!
    listens() { grep -q 'listening on' "$log" || { is_running $! || { cat "$log" >&2; exit 1; }; false; }; }
    eventually listens
}

# For a program that never ends by itself: it must come to wait on the server, and is then stopped.
until_it_waits() {
    waiters() { "$TUPLED_BIN" waiters | grep -q '"op"'; }
    no_waiters() { ! waiters; }
    waits() { is_running $! || { echo "it ended: $*" >&2; exit 1; }; waiters; }
    "$@" &
    eventually waits "$@"
    kill $!
    eventually no_waiters
}

links_are_up() { "$TUPLED_BIN" link list | python3 -c '
import json, sys
sys.exit({link["state"] for link in json.load(sys.stdin)["links"]} != {"up"})'; }

tupled() {
    echo "+ tupled $*" >&2
    case "$* " in
        serve\ *) serve "${@:2}" ;;
        *--until-empty\ --\ false\ ) "$TUPLED_BIN" "$@" || { (($? == 3)) && return 3; }; exit 1 ;;
        *--until-empty* | *--wait*) "$TUPLED_BIN" "$@" || exit ;;
        follow\ * | work\ *) until_it_waits "$TUPLED_BIN" "$@" ;;
        link\ add\ *) "$TUPLED_BIN" "$@" && eventually links_are_up || exit ;;
        *) "$TUPLED_BIN" "$@" || exit ;;
    esac
}

curl() {
    echo "+ curl $*" >&2
    [[ $1 != -N* ]] || { until_it_waits "$(type -P curl)" --silent --fail "$@"; return; }
    local reply
    reply=$(command curl --silent --show-error --write-out '\n%{http_code}' "$@") || exit
    echo "$reply"
    # 204 is no match.
    [[ $reply == *$'\n'20[01] ]] || exit
}

redis-cli() {
    echo "+ redis-cli $*" >&2
    command redis-cli -e "$@" | grep . || exit
}

# Makes cert.pem and key.pem for the names given, and trusts them.
certify() {
    local names=$(printf ',DNS:%s' "$@")
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test -out cert.pem -keyout key.pem \
        -addext "subjectAltName=IP:127.0.0.1$names" -addext basicConstraints=CA:FALSE 2>/dev/null
    cp cert.pem ca.pem
    export TUPLED_CA=$PWD/ca.pem
}

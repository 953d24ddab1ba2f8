# shellcheck shell=bash
# The faults of the chaos run, for a script of `hosts.sh`. Each one that strikes adds a line to the
# file `events`.

cues=()
: >events

# at RANK HOST MOMENT SECONDS FAULT [ARGUMENT]: the fault follows the rank's cue by that long.
at() {
    local pipe
    mkfifo "cue.$1.$3"
    exec {pipe}<>"cue.$1.$3"
    cues+=("$pipe")
    lie_in_wait "$@" &
}

# The first line on the pipe is the rank's process id. An empty one says that the job has ended.
lie_in_wait() {
    local rank=$1 host=$2 pid
    read -r -u "$pipe" pid
    if [ -n "$pid" ] && ! read -r -u "$pipe" -t "$4"; then "${@:5}"; fi
}

struck() {
    echo "$rank $1" >>events
}

kill_rank() {
    if kill -KILL "$pid" 2>/dev/null; then struck killed; fi
}

stop_rank() {
    kill -STOP "$pid" 2>/dev/null || return 0
    struck stopped
    read -r -u "$pipe" -t "$1" || true
    kill -CONT "$pid" 2>/dev/null || true
}

# The argument chooses among the rank's connections.
reset_connection() {
    local ports
    mapfile -t ports < <(connections "$host" "$pid")
    ((${#ports[@]})) || return 0
    struck reset
    # shellcheck disable=SC2086
    obstruct "$host" ${ports[$1 % ${#ports[@]}]} reject with tcp reset
}

interrupt_link() {
    struck interrupted
    lose "$host"
    sleep "$1"
    regain "$host"
}

cut_link() {
    struck cut
    lose "$host"
}

# run_job COMMAND...: its status goes to `events`, with 124 for a hang.
run_job() {
    local status=0
    mkdir tmp
    export TMPDIR=$PWD/tmp
    on a timeout -k 5 40 "$@" || status=$?
    echo "job exited $status" >>events
    for pipe in "${cues[@]}"; do echo >&"$pipe"; done
    wait
    await none_running '*/test-programs/*'
    await none_running '*/bin/mpiexec'
    nothing_left
}

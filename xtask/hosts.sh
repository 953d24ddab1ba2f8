#!/usr/bin/env bash
# Runs a script beside hosts a, b, c... that are namespaces on one bridge, as 10.77.0.1 and on.
# It must be process 1 of new network, mount, UTS and process namespaces, and ends them all.
#
# Usage: hosts.sh UNPACKED_PACKAGES HOSTS SCRIPT
set -euo pipefail
packages=$1
letters=({a..z})
hosts=("${letters[@]:0:$2}")
declare -A anchor

# on HOST COMMAND...
on() {
    nsenter -t "${anchor[$1]}" -n -u -m -i env -C "$PWD" "${@:2}"
}

everywhere() {
    for host in "${hosts[@]}"; do on "$host" "$@"; done
}

# Looks again and again, for up to 20 s.
await() {
    for _ in {1..1000}; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.02
    done
    echo "it never came to hold that: $*" >&2
    return 1
}

# The processes whose programs match a pattern.
running() {
    find /proc/[0-9]*/exe -maxdepth 0 -lname "$1" 2>/dev/null | cut -d/ -f3
}

none_running() {
    [ -z "$(running "$1")" ]
}

# connect BRIDGE INTERFACE PREFIX SUFFIX: another network, with each host's number between the two.
connect() {
    local number=0
    ip link add "$1" up type bridge
    for host in "${hosts[@]}"; do
        number=$((number + 1))
        ip link add "$1$host" up master "$1" type veth peer name "$2" netns "${anchor[$host]}"
        on "$host" ip -batch - <<END
address add $3$number$4 dev $2 $([[ $3 = *:* ]] && echo nodad)
link set $2 up
END
    done
}

# lose HOST, and later regain HOST: the bridge drops all of its packets, and tells nobody.
lose() {
    nft "add table bridge lost_$1
        add chain bridge lost_$1 passing { type filter hook forward priority 0; }
        add rule bridge lost_$1 passing iifname net$1 drop
        add rule bridge lost_$1 passing oifname net$1 drop"
}

regain() {
    nft "delete table bridge lost_$1"
}

# connections HOST PID: the process's own port and its peer's, for each of its TCP connections.
connections() {
    on "$1" ss -Htnp state established |
        awk -v owner="pid=$2," 'index($0, owner) { gsub(/[^ ]*:/, ""); print $3, $4 }'
}

# obstruct HOST OWN_PORT PEERS_PORT VERDICT: a firewall turns on one connection's arriving packets.
obstruct() {
    on "$1" nft "add table inet firewall
        add chain inet firewall arriving { type filter hook input priority 0; }
        add rule inet firewall arriving tcp dport $2 tcp sport $3 tcp flags & rst == 0 ${*:4}"
}

# Fails if a host has shared memory, or a file in /dev/shm or in $TMPDIR.
nothing_left() {
    local left
    # shellcheck disable=SC2016
    left=$(everywhere sh -c 'find /dev/shm ${TMPDIR:+"$TMPDIR"} -mindepth 1; tail -n +2 /proc/sysvipc/shm')
    [ -z "$left" ] || { echo "this was left: $left" >&2 && false; }
}

# For many short jobs, where `start_sshd` would take most of the time. As under ssh, the command
# gets a session of its own, and does not die with its caller.
imitate_ssh() {
    export KEEL_SSH=/usr/bin/imitation-ssh
    cat >$KEEL_SSH <<END
#!/bin/bash
$(declare -p anchor)
exec nsenter -t "\${anchor[\$1]}" -n -u -m -i setsid --fork --wait sh -c "\${*:2}"
END
    chmod +x $KEEL_SSH
}

start_sshd() {
    local keys=/etc/ssh/test
    mkdir -p $keys
    ssh-keygen -q -t ed25519 -N '' -f $keys/key
    useradd -r -d /run/sshd sshd 2>/dev/null || true
    printf '%s\n' "HostKey $keys/key" "AuthorizedKeysFile $keys/key.pub" 'StrictModes no' \
        'UsePAM no' 'PermitRootLogin yes' 'KexAlgorithms curve25519-sha256' >$keys/sshd_config
    printf '%s\n' "IdentityFile $keys/key" 'UserKnownHostsFile /dev/null' \
        'StrictHostKeyChecking no' 'LogLevel ERROR' >/etc/ssh/ssh_config
    everywhere /usr/sbin/sshd -f $keys/sshd_config
    await everywhere test -s /run/sshd.pid
}

start_slurm() {
    mkdir -p /etc/slurm /var/spool/slurm/controller /var/log/slurm
    for name in slurmctld slurmd slurmstepd; do
        [ -e /usr/sbin/$name ] || ln -s $name-wlm /usr/sbin/$name
    done
    cat >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=a
SlurmUser=root
StateSaveLocation=/var/spool/slurm/controller
SlurmdSpoolDir=/var/spool/slurm/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
TmpFS=/run
MailProg=/bin/true
NodeName=$(IFS=, && echo "${hosts[*]}") CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
END
    install -d -m 700 /etc/munge
    mungekey --create --force --keyfile /etc/munge/munge.key
    everywhere munged --force --seed-file=/run/munge/seed --log-file=/run/munge/log 2>/dev/null
    on a slurmctld
    everywhere slurmd
    # shellcheck disable=SC2016
    await on a sh -c '[ "$(sinfo -h -o %t)" = idle ]'
}

# With the parallel environment `mpi`, and two slots on each host.
start_grid_engine() {
    export SGE_ROOT=/var/lib/gridengine SGE_CELL=default
    local common=$SGE_ROOT/default/common spool=/var/spool/gridengine
    useradd -r -U sgeadmin
    mkdir -p $common $spool/qmaster/job_scripts $spool/spooldb $spool/execd
    cp /usr/share/gridengine/default-bootstrap $common/bootstrap
    echo a >$common/act_qmaster
    chown -R sgeadmin: $SGE_ROOT/default $spool
    sed -i -E 's/^(min_[ug]id).*/\1 0/' /usr/share/gridengine/default-configuration
    on a runuser -u sgeadmin -- /usr/share/gridengine/scripts/init_cluster \
        $SGE_ROOT default $spool/spooldb sgeadmin
    on a sge_qmaster
    await on a qconf -sh
    for host in "${hosts[@]:1}"; do on a qconf -ah "$host"; done
    on a qconf -as a
    printf '%s\n' 'pe_name mpi' 'slots 99' "allocation_rule \$fill_up" 'control_slaves TRUE' \
        'job_is_first_task FALSE' 'urgency_slots min' 'accounting_summary FALSE' \
        {user_lists,xuser_lists,start_proc_args,stop_proc_args,qsort_args}' NONE' >/run/environment
    on a qconf -sq | sed -E "s/^qname.*/qname all.q/; s/^hostlist.*/hostlist ${hosts[*]}/
        s/^pe_list.*/pe_list mpi/; s/^slots.*/slots 2/; s/^load_thresholds.*/load_thresholds NONE/
        s|^shell .*|shell /bin/sh|" >/run/queue
    on a qconf -ssconf | sed -E 's/^schedule_interval.*/schedule_interval 0:0:1/' >/run/scheduler
    on a qconf -Ap /dev/stdin </run/environment
    on a qconf -Aq /dev/stdin </run/queue
    on a qconf -Msconf /dev/stdin </run/scheduler
    everywhere sge_execd
} >/dev/null 2>&1

# Nothing that is written below these folders reaches the machine.
mount -t tmpfs tmpfs /run
for folder in usr etc var; do
    mkdir -p /run/overlay/$folder/{upper,work}
    layers=lowerdir=/$folder:$packages/$folder
    mount -t overlay overlay -o "$layers,upperdir=/run/overlay/$folder/upper,workdir=/run/overlay/$folder/work" /$folder
done
sed -i -E "s|^(root(:[^:]*){4}):.*|\1:$PWD:/bin/sh|" /etc/passwd
sed -i -E 's/^root:[^:]*/root:*/' /etc/shadow
export HOME=$PWD
# No name server can be reached, and none is to be waited for.
echo 'hosts: files' >/etc/nsswitch.conf
echo '127.0.0.1 localhost' >/etc/hosts
ip link set lo up
for at in "${!hosts[@]}"; do
    host=${hosts[at]}
    echo "10.77.0.$((at + 1)) $host" >>/etc/hosts
    unshare -n -u -m -i sleep infinity &
    anchor[$host]=$!
    disown
    await grep -qx sleep "/proc/$!/comm"
    on "$host" sh -ec "hostname $host; ip link set lo up
        mount -t tmpfs tmpfs /dev/shm; mount -t tmpfs tmpfs /run; mkdir /run/sshd /run/munge"
done
connect net eth0 10.77.0. /24

# A script that fails must not end this one, and `||` would switch its `-e` off.
set +e
(
    set -e
    eval "$3"
)
status=$?
set -e
await none_running '*/bin/mpiexec'
await none_running '*/test-programs/*'
(exit "$status")

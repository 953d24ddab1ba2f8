//! What follows a job to another host, and what comes back.

use crate::prints;

#[test]
fn arguments_variables_and_the_directory_arrive_unchanged() {
    let script = r#"start_sshd
        mkdir "a 'folder'" && cd "a 'folder'"
        odd=$'a b "c" \'d\' $HOME `e`\n;f \xff'
        show='printf "%s|" "$1" "$INHERITED" "$EXPORTED" "$GLOBAL" "$OWN" "$(pwd)"'
        on a env INHERITED="$odd" mpiexec -H b -x EXPORTED="$odd" -genv GLOBAL "$odd" \
            -env OWN "$odd" sh -c "$show" sh "$odd" >got
        printf '%s|' "$odd" "$odd" "$odd" "$odd" "$odd" "$PWD" | cmp - got
        on a mpiexec -H b -wdir /usr pwd
        on a mpiexec -H b -wdir /usr printenv PWD"#;
    prints(script, "/usr\n/usr\n");
}

#[test]
fn ranks_get_the_variables_of_other_launchers_and_lines_their_labels() {
    let script = r#"start_sshd
        show='echo $PMI_RANK $OMPI_COMM_WORLD_SIZE $MPI_LOCALRANKID $OMPI_COMM_WORLD_LOCAL_SIZE'
        on a mpiexec -l -hosts a,b -n 3 sh -c "$show" | sort
        on a mpirun --tag-output --mca pml ob1 --mca osc sm -H b sh -c 'echo x >&2' 2>&1
        on a mpirun --report-bindings --bind-to none -H b true 2>&1"#;
    let expected = "[0] 0 3 0 2\n[1] 1 3 0 1\n[2] 2 3 1 2\n\
        keel: warning: --mca pml, osc means nothing to Keel\n[1,0]<stderr>:x\n\
        keel: rank 0 on b is not bound\n";
    prints(script, expected);
}

#[test]
fn a_rank_is_bound_on_its_own_host() {
    let script = r#"start_sshd
        on a mpirun -H b --bind-to hwthread nproc"#;
    prints(script, "1\n");
}

#[test]
fn ten_megabytes_of_input_are_read_slowly_or_never() {
    let script = r#"start_sshd
        head -c 10000000 /dev/urandom >input
        cat input | on a mpiexec -hosts b,a sh -c 'sleep 0.3; cat >got.$PMI_RANK'
        cmp input got.0 && wc -c <got.1
        on a mpiexec -hosts b,a echo unread <input"#;
    prints(script, "0\nunread\nunread\n");
}

#[test]
fn a_prompt_shows_lines_stay_whole_and_last_words_arrive() {
    let script = r#"start_sshd
        { await grep -q 'name? ' said; echo Ada; } |
            on a mpiexec -H b sh -c 'printf "name? "; read name; echo "hello $name"' >said
        cat said
        long='BEGIN { line = ENVIRON["PMI_RANK"]; while (length(line) < 20000) line = line line
            for (i = 0; i < 40; i++) print line }'
        on a mpiexec -hosts a:2,b:2 awk "$long" | sort | uniq -c | cut -c 6-9
        on a mpiexec -hosts a,b "$FATE" abort 1 2>/dev/null | grep -c 'last words' || true"#;
    prints(script, "name? hello Ada\n40 0\n40 1\n40 2\n40 3\n1\n");
}

#[test]
fn a_slow_reader_loses_nothing_of_what_a_ranks_child_writes() {
    let script = r#"start_sshd
        on a mpiexec -hosts a:2,b:2 sh -c 'seq 100000 | cat & exit' | { sleep 2; wc -l; }"#;
    prints(script, "400000\n");
}

#[test]
fn the_ticket_is_on_no_command_line_and_strangers_change_nothing() {
    let script = r#"start_sshd
        on a mpiexec -H b sh -c 'touch started; until [ -e go ]; do sleep 0.01; done; echo done' &
        await test -e started
        cat /proc/[0-9]*/cmdline >lines 2>/dev/null || grep -aq serve-host lines
        ! grep -aE 'keel-[0-9a-f]{36}' lines || exit 9
        port=$(on a ss -Hltnp | awk '/mpiexec/ { sub(/.*:/, "", $4); print $4 }')
        on b bash -c "exec 3<>/dev/tcp/a/$port 4<>/dev/tcp/a/$port; head -c 999 /dev/urandom >&3
            printf 'GET / HTTP/1.0\r\n\r\n' >/dev/tcp/a/$port; cat <&3 2>/dev/null; touch go"
        wait $!"#;
    prints(script, "done\n");
}

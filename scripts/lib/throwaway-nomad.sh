# shellcheck shell=bash
# A Nomad server and client that listen only on loopback and leave nothing behind.
# The caller sets $root (the repository), $scratch (an empty directory) and $nomad_binary.
: "${root:?}" "${scratch:?}" "${nomad_binary:?}"

server_pid=
client_pid=

nomad() { NOMAD_CLI_SHOW_HINTS=false "$nomad_binary" "$@"; }

is_alive() { kill -0 "$1" 2>/dev/null; }

# within SECONDS COMMAND...: repeats the command until it succeeds or the time is up.
within() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ "$SECONDS" -lt "$deadline" ] || return 1
    sleep 0.3
  done
}

# prints PATTERN COMMAND...: whether the command's output matches.
prints() {
  local pattern=$1
  shift
  [[ $("$@") =~ $pattern ]]
}

has_started() { grep -q 'Nomad agent started' "$scratch/$1.log"; }
has_started_or_died() { has_started "$1" || ! is_alive "$2"; }

# start_agent NAME CONFIG: sets $port (HTTP; RPC is the next) and ${NAME}_pid.
# Binding is the only sure test of a free port, so an agent that cannot is tried on others.
start_agent() {
  local name=$1 config=$2 interface=lo
  [ "$(uname -s)" = Linux ] || interface=lo0
  for _ in 1 2 3 4 5; do
    port=$((20000 + RANDOM % 12000))
    cat >"$scratch/$name.hcl" <<CONFIG
name     = "demo-$name"
data_dir = "$scratch/$name"
ports {
  http = $port
  rpc  = $((port + 1))
  serf = $((port + 2))
}
$config
CONFIG
    echo "client { network_interface = \"$interface\" }" >"$scratch/interface.hcl"
    # Job control gives the agent its own process group: it must outlive Ctrl-C to stop its tasks.
    set -m
    env -i PATH="$PATH" TMPDIR="$scratch" "$nomad_binary" agent \
      -config "$root/tests/support/nomad/loopback.hcl" \
      -config "$scratch/interface.hcl" -config "$scratch/$name.hcl" </dev/null >"$scratch/$name.log" 2>&1 &
    printf -v "${name}_pid" %s $!
    set +m
    disown $!
    within 60 has_started_or_died "$name" $! || break
    has_started "$name" && return
    printf -v "${name}_pid" %s ''
  done
  tail -n 20 "$scratch/$name.log" >&2
  return 1
}

# Exports NOMAD_ADDR.
start_nomad() {
  start_agent server 'server { enabled = true, bootstrap_expect = 1 }' || return
  export NOMAD_ADDR=http://127.0.0.1:$port
  # A 1.11 client that arrives before the server has a signing key waits 25 s to try again.
  within 60 prints '"kid"' nomad operator api /.well-known/jwks.json </dev/null || return
  start_agent client "client { enabled = true, servers = [\"127.0.0.1:$((port + 1))\"] }" || return
  within 60 prints ready nomad node status -t '{{range .}}{{.Status}}{{end}}'
}

no_task_runs() {
  ! prints 'running|pending' nomad alloc status -t '{{range .}}{{.ClientStatus}} {{end}}'
}

# Executors and tasks leave the agent's process group, so they are found by parentage.
process_tree() {
  local child
  echo "$1"
  for child in $(ps -A -o pid= -o ppid= | awk -v parent="$1" '$2 == parent { print $1 }'); do
    process_tree "$child"
  done
}

is_gone() { ! is_alive "$1"; }

kill_agent() {
  kill -STOP "$1" 2>/dev/null || return 0
  process_tree "$1" | xargs kill -KILL 2>/dev/null
  within 10 is_gone "$1"
}

# stop_nomad JOB...
stop_nomad() {
  local job
  if [ -n "$client_pid" ]; then
    for job in "$@"; do
      nomad job stop -detach "$job" >/dev/null 2>&1
    done
    within 15 no_task_runs
    kill_agent "$client_pid"
  fi
  [ -z "$server_pid" ] || kill_agent "$server_pid"
  # As root, the client mounts a tmpfs for each task's secrets.
  if [ -r /proc/mounts ]; then
    awk -v prefix="$scratch/" 'index($2, prefix) == 1 { print $2 }' /proc/mounts |
      while read -r mount; do umount -l "$mount"; done
  fi
}

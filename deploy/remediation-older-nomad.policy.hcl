# Watching, and every action on jobs, for Nomad before 1.11.2. Failing and
# promoting a deployment need submit-job there, which also lets the token run
# any job: confine it to the namespaces that may be mended.
#
# Before 1.8.2, Nomad ignores the JobModifyIndex of a scale request, so
# restore_count can undo a change of count made just after its fresh read.
namespace "*" {
  capabilities = [
    "list-jobs",
    "read-job",
    "alloc-lifecycle", # replace_canary
    "submit-job",      # fail_deployment, fail_unplaced, promote, restore_count
  ]
}

node {
  policy = "read"
}

# Watching, and every action on jobs, for a Nomad without fail-deployment and
# promote-deployment. It has only submit-job for those, which also lets the
# token run any job: confine it to the namespaces that may be mended.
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

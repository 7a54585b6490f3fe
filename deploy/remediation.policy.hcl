# Watching, and every action on jobs, for Nomad 1.11.2 and later. Older ones reject
# fail-deployment and promote-deployment: use remediation-older-nomad.policy.hcl.
#
# To confine the writes, keep only the first two capabilities under "*" and
# repeat the whole list under each namespace that may be mended.
namespace "*" {
  capabilities = [
    "list-jobs",
    "read-job",
    "alloc-lifecycle",    # replace_canary
    "fail-deployment",    # fail_deployment, fail_unplaced
    "promote-deployment", # promote
    "scale-job",          # restore_count
  ]
}

node {
  policy = "read"
}

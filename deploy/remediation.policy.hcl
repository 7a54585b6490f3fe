# Watching, and every action on jobs, for a Nomad that has the narrow deployment
# capabilities, as 1.11.3 does. If yours rejects them, use remediation-older-nomad.policy.hcl.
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

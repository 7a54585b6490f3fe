# Add this for [ha]: the lock and the ledger, and no other variable.
#
# The rule is for "*" so that it merges with the other policies. A rule that named the job's
# namespace would replace theirs there, and hide that namespace's jobs from the watchdog.
namespace "*" {
  variables {
    path "nomad-watchdog/*" {
      capabilities = ["read", "write", "destroy"]
    }
  }
}

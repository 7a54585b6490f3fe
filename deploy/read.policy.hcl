# All that the watchdog needs in order to watch. It can change nothing.
#
# A rule for a named namespace replaces the rule for "*", so any policy that
# names one must repeat these two capabilities in it.
namespace "*" {
  capabilities = ["list-jobs", "read-job"]
}

node {
  policy = "read"
}

# For the health of the servers. Without it, all else is still judged.
operator {
  policy = "read"
}

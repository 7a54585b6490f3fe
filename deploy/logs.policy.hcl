# Add this for evidence.logs. It lets the token read every task's logs in these namespaces.
#
# To narrow it, name a namespace instead of "*". That replaces the "*" rules of the other policies
# there, which is why their two capabilities are repeated.
namespace "*" {
  capabilities = ["list-jobs", "read-job", "read-logs"]
}

# For the token with which Prometheus discovers the watchdog. Name the job's namespace.
namespace "default" {
  capabilities = ["read-job"]
}

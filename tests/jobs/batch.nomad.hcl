# Batch work that succeeds at once, run by `nomad job dispatch`.
job "report" {
  type        = "batch"
  datacenters = ["dc1"]

  parameterized {}

  group "work" {
    task "sum" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "true"]
      }
    }
  }
}

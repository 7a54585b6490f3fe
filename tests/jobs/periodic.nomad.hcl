# Batch work that succeeds at once, run by `nomad job periodic force`.
job "backup" {
  type        = "batch"
  datacenters = ["dc1"]

  periodic {
    cron = "@yearly"
  }

  group "work" {
    task "copy" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "true"]
      }
    }
  }
}

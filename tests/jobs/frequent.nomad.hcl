# Batch work that is due every three seconds, and does not end while `gate_file` exists.
variable "id" {}
variable "gate_file" { default = "/nonexistent" }

job "frequent" {
  id          = var.id
  name        = var.id
  type        = "batch"
  datacenters = ["dc1"]

  periodic {
    # With seven fields, the first is seconds.
    crons            = ["*/3 * * * * * *"]
    prohibit_overlap = true
  }

  group "work" {
    task "copy" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "for _ in $(seq 1800); do [ -e '${var.gate_file}' ] || exit 0; sleep 0.5; done"]
      }
    }
  }
}

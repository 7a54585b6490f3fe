# A service that can be made to stall in every way. New allocations do not start while
# `gate_file` exists, and a task that dies fails its allocation.
variable "gate_file" {}
variable "release" { default = "1" }
variable "datacenter" { default = "dc1" }
variable "canary" { default = 0 }
variable "auto_promote" { default = true }
variable "auto_revert" { default = true }
variable "health_check" { default = "task_states" }
variable "healthy_deadline" { default = "5m" }
variable "progress_deadline" { default = "10m" }
variable "reschedule_delay" { default = "5s" }
variable "reschedules" { default = true }
# What the prestart task does at a closed gate, and whether its second failure parks it for a day.
variable "at_gate" { default = "sleep 0.5" }
variable "parks" { default = false }

job "shop" {
  group "web" {
    count = 2

    constraint {
      attribute = "${node.datacenter}"
      value     = var.datacenter
    }

    update {
      canary            = var.canary
      auto_promote      = var.auto_promote && var.canary > 0
      auto_revert       = var.auto_revert
      health_check      = var.health_check
      min_healthy_time  = "500ms"
      healthy_deadline  = var.healthy_deadline
      progress_deadline = var.progress_deadline
    }

    restart {
      attempts = var.parks ? 1 : 0
      delay    = "1s"
      interval = "24h"
      mode     = var.parks ? "delay" : "fail"
    }

    reschedule {
      delay     = var.reschedule_delay
      attempts  = 0
      unlimited = var.reschedules
    }

    task "gate" {
      driver = "raw_exec"

      lifecycle {
        hook = "prestart"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "for _ in $(seq 1800); do [ -e '${var.gate_file}' ] || exit 0; ${var.at_gate}; done"]
      }

      logs {
        disabled = true
      }
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      env {
        RELEASE = var.release
      }

      logs {
        disabled = true
      }
    }
  }
}

# A service that restarts whenever its short-lived identity is renewed.
job "rotating" {
  datacenters = ["dc1"]

  group "web" {
    update {
      max_parallel = 0
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      identity {
        name        = "short"
        aud         = ["example"]
        file        = true
        ttl         = "15s"
        change_mode = "restart"
      }
    }
  }
}

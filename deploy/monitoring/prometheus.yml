# A whole configuration for Prometheus, or the parts to add to yours. alerts.yml finds
# the daemons by the job's name. docs/daemon.md has the steps.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: kiln
    static_configs:
      - targets: ["127.0.0.1:9821"] # each daemon's daemon.status_listen

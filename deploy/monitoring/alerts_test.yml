# promtool test rules alerts_test.yml
#
# There is one sample a minute, and "1x4" is five samples. Each check lists all the alerts
# that fire at its time, so a false alarm fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy daemon that restarts once is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x9 0 1x60}
      - {series: 'process_start_time_seconds{job="kiln",instance="a"}', values: 100x9 stale 700x60}
      - {series: 'kiln_ready{job="kiln",instance="a"}', values: 1x9 stale 0x9 1x50}
      - {series: 'cuzk_proofs_completed{job="kiln",instance="a",proof_kind="porep_c2"}', values: 0+5x9 stale 0+5x60}
      - {series: 'cuzk_proofs_failed{job="kiln",instance="a",proof_kind="porep_c2"}', values: 2x9 stale 0x60}
      - {series: 'kiln_deadlines_at_risk_total{job="kiln",instance="a"}', values: 4x9 stale 0x60}
      - {series: 'kiln_gpu_in_service{job="kiln",instance="a",gpu="0"}', values: 1x9 stale 1x60}
      - {series: 'kiln_gpu_faults_total{job="kiln",instance="a",gpu="0"}', values: 1x9 stale 0x60}
      - {series: 'kiln_key_info{job="kiln",instance="a",circuit="porep-32g",origin="published"}', values: 1x70}
      - {series: 'kiln_requests_refused_total{job="kiln",instance="a",queue="sealing"}', values: 0+1x70}
      - {series: 'kiln_jobs_cancelled_by_kind_total{job="kiln",instance="a",proof_kind="porep_c2"}', values: 0+1x70}
    promql_expr_test:
      - {eval_time: 10m, expr: &firing 'count without (alertstate) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - {eval_time: 60m, expr: *firing, exp_samples: []}

  - name: the daemon is down, and its cards are not reported as well
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x4 0x9 1x5}
      - {series: 'kiln_gpu_in_service{job="kiln",instance="a",gpu="0"}', values: 1x4 stale}
      - {series: 'up{job="node",instance="b"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnDown",severity="critical",job="kiln",instance="a"}'}
      - {eval_time: 15m, expr: *firing, exp_samples: []}

  - name: the job has another name
    interval: 1m
    input_series:
      - {series: 'up{job="prover",instance="a"}', values: 1x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnNotScraped",severity="critical",job="kiln"}'}

  - name: the daemon restarts between scrapes
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'process_start_time_seconds{job="kiln",instance="a"}', values: 0x4 300x4 600x4 900x60}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnRestarting",severity="critical",job="kiln",instance="a"}'}
      - {eval_time: 40m, expr: *firing, exp_samples: []}

  - name: the daemon never gets ready
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_ready{job="kiln",instance="a"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 29m, expr: *firing, exp_samples: []}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnNotReady",severity="warning",job="kiln",instance="a"}'}

  - name: a deadline is at risk
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_deadlines_at_risk_total{job="kiln",instance="a"}', values: 0x4 1x30}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnDeadlineAtRisk",severity="critical",job="kiln",instance="a"}'}
      - {eval_time: 21m, expr: *firing, exp_samples: []}

  - name: a deadline is at risk just after a restart
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_deadlines_at_risk_total{job="kiln",instance="a"}', values: 7x4 1x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnDeadlineAtRisk",severity="critical",job="kiln",instance="a"}'}

  - name: one PoSt fails
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'cuzk_proofs_failed{job="kiln",instance="a",proof_kind="window_post"}', values: 0x4 1x40}
      - {series: 'cuzk_proofs_completed{job="kiln",instance="a",proof_kind="window_post"}', values: 0+9x45}
      - {series: 'kiln_job_failures_total{job="kiln",instance="a",cause="missing_key"}', values: 0x4 1x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnPoStFailed",severity="critical",job="kiln",instance="a",proof_kind="window_post"}'}
          - {value: 1, labels: '{alertname="KilnProofsFailing",severity="warning",job="kiln",instance="a",cause="missing_key"}'}
      - {eval_time: 36m, expr: *firing, exp_samples: []}

  - name: a PoSt is refused, and another cancelled
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_requests_refused_total{job="kiln",instance="a",queue="window_post"}', values: 0x4 1x40}
      - {series: 'kiln_jobs_cancelled_by_kind_total{job="kiln",instance="a",proof_kind="winning_post"}', values: 0x4 1x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnPoStRefused",severity="critical",job="kiln",instance="a",queue="window_post"}'}
          - {value: 1, labels: '{alertname="KilnPoStCancelled",severity="critical",job="kiln",instance="a",proof_kind="winning_post"}'}
      - {eval_time: 36m, expr: *firing, exp_samples: []}

  - name: a bad sector is retried among good ones
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'cuzk_proofs_failed{job="kiln",instance="a",proof_kind="porep_c2"}', values: 0+1x30}
      - {series: 'cuzk_proofs_completed{job="kiln",instance="a",proof_kind="porep_c2"}', values: 0+4x30}
      - {series: 'kiln_job_failures_total{job="kiln",instance="a",cause="bad_input"}', values: 0+1x30}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnProofsFailing",severity="warning",job="kiln",instance="a",cause="bad_input"}'}

  - name: every seal proof fails
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'cuzk_proofs_failed{job="kiln",instance="a",proof_kind="porep_c2"}', values: 0x4 1+1x10}
      - {series: 'cuzk_proofs_completed{job="kiln",instance="a",proof_kind="porep_c2"}', values: 50x15}
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: []}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnSealingFails",severity="critical",job="kiln",instance="a",proof_kind="porep_c2"}'}

  - name: one queue is stuck, and another only long
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_oldest_job_age_seconds{job="kiln",instance="a",proof_kind="porep_c2"}', values: 0+60x70}
      - {series: 'cuzk_proofs_completed{job="kiln",instance="a",proof_kind="porep_c2"}', values: 3x70}
      - {series: 'kiln_oldest_job_age_seconds{job="kiln",instance="a",proof_kind="snap_update"}', values: 0+60x70}
      - {series: 'cuzk_proofs_completed{job="kiln",instance="a",proof_kind="snap_update"}', values: 0+1x70}
    promql_expr_test:
      - {eval_time: 60m, expr: *firing, exp_samples: []}
      - eval_time: 61m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnJobStuck",severity="warning",job="kiln",instance="a",proof_kind="porep_c2"}'}

  - name: a card faults, and is then lost
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_gpu_in_service{job="kiln",instance="a",gpu="0"}', values: 1x20}
      - {series: 'kiln_gpu_faults_total{job="kiln",instance="a",gpu="0"}', values: 0x20}
      - {series: 'kiln_gpu_in_service{job="kiln",instance="a",gpu="1"}', values: 1x9 0x10}
      - {series: 'kiln_gpu_faults_total{job="kiln",instance="a",gpu="1"}', values: 0x4 1x4 3x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnCardFaults",severity="warning",job="kiln",instance="a",gpu="1"}'}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnCardLost",severity="critical",job="kiln",instance="a",gpu="1"}'}

  - name: a card stops forming groups, and is then lost
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_gpu_in_service{job="kiln",instance="a",gpu="0"}', values: 1x149 0x10}
      - {series: 'kiln_gpu_ungrouped{job="kiln",instance="a",gpu="0"}', values: 0x4 1x160}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnCardUngrouped",severity="warning",job="kiln",instance="a",gpu="0"}'}
      - eval_time: 150m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnCardLost",severity="critical",job="kiln",instance="a",gpu="0"}'}

  - name: the daemon comes back with one card of two
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x1500}
      - {series: 'kiln_gpu_in_service{job="kiln",instance="a",gpu="0"}', values: 1x1500}
      - {series: 'kiln_gpu_in_service{job="kiln",instance="a",gpu="1"}', values: 1x9 stale}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnCardMissing",severity="critical",job="kiln",instance="a"}'}
      - eval_time: 23h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnCardMissing",severity="critical",job="kiln",instance="a"}'}
      - {eval_time: 25h, expr: *firing, exp_samples: []}

  - name: keys that the network does not know are loaded
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_key_info{job="kiln",instance="a",circuit="wpost-32g",origin="insecure"}', values: 1x4 stale}
      - {series: 'kiln_key_info{job="kiln",instance="a",circuit="snap-32g",origin="unpublished"}', values: 1x4 stale}
    promql_expr_test:
      - eval_time: 0m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnInsecureKey",severity="critical",job="kiln",instance="a",circuit="wpost-32g",origin="insecure"}'}
          - {value: 1, labels: '{alertname="KilnInsecureKey",severity="critical",job="kiln",instance="a",circuit="snap-32g",origin="unpublished"}'}
      - {eval_time: 5m, expr: *firing, exp_samples: []}

  - name: such a key made a proof, and was evicted unseen
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_unpublished_key_proofs_total{job="kiln",instance="a",proof_kind="winning_post"}', values: 0x4 1x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnInsecureProofs",severity="critical",job="kiln",instance="a",proof_kind="winning_post"}'}
      - {eval_time: 36m, expr: *firing, exp_samples: []}

  - name: the prover restarts, and later loses its cards
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_prover_up{job="kiln",instance="a"}', values: 1x4 0 1x39 0x60}
      - {series: 'kiln_ready{job="kiln",instance="a"}', values: 1x4 0 1x39 0x60}
      - {series: 'kiln_prover_restarts_total{job="kiln",instance="a"}', values: 0x4 1x40 2+9x60}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnProverRestarted",severity="warning",job="kiln",instance="a"}'}
      - {eval_time: 40m, expr: *firing, exp_samples: []}
      - eval_time: 47m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnProverRestarted",severity="warning",job="kiln",instance="a"}'}
          - {value: 1, labels: '{alertname="KilnCannotProve",severity="critical",job="kiln",instance="a"}'}
      - eval_time: 90m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnProverRestarted",severity="warning",job="kiln",instance="a"}'}
          - {value: 1, labels: '{alertname="KilnCannotProve",severity="critical",job="kiln",instance="a"}'}

  - name: the fallback proves for a host without a prover
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_prover_up{job="kiln",instance="a"}', values: 1x4 0x20}
      - {series: 'kiln_ready{job="kiln",instance="a"}', values: 1x25}
      - {series: 'kiln_fallback_proofs_total{job="kiln",instance="a",proof_kind="winning_post"}', values: 0 1x24}
      - {series: 'kiln_fallback_proofs_total{job="kiln",instance="a",proof_kind="window_post"}', values: 0x9 1x15}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnFallbackInUse",severity="warning",job="kiln",instance="a",proof_kind="window_post"}'}

  - name: the fallback is away
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_fallback_up{job="kiln",instance="a"}', values: 1 0x9 1 0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}
      - eval_time: 27m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnFallbackDown",severity="warning",job="kiln",instance="a"}'}

  - name: a reload fails, and the next succeeds
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_reloads_total{job="kiln",instance="a",result="failed"}', values: 0x4 1x20}
      - {series: 'kiln_reloads_total{job="kiln",instance="a",result="done"}', values: 0x9 1x15}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnReloadFailed",severity="warning",job="kiln",instance="a",result="failed"}'}
      - {eval_time: 10m, expr: *firing, exp_samples: []}

  - name: a sector is damaged
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_bad_sectors_total{job="kiln",instance="a"}', values: 0x4 5x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnSectorDamaged",severity="critical",job="kiln",instance="a"}'}

  - name: a key has gone when the prover restarts
    interval: 1m
    input_series:
      - {series: 'up{job="kiln",instance="a"}', values: 1x200}
      - {series: 'kiln_failed_preloads{job="kiln",instance="a"}', values: 0x4 1x4}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KilnPreloadFailed",severity="critical",job="kiln",instance="a"}'}

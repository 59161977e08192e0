# Prometheus alerts for daemons that are scraped as the job "kiln". A critical alert
# means that a proof has been lost or is about to be; a warning can wait for the morning.
groups:
  - name: kiln-daemon
    rules:
      - alert: KilnDown
        expr: up{job="kiln"} == 0
        for: 1m # outlasts a restart
        labels: {severity: critical}
        annotations:
          summary: "kiln at {{ $labels.instance }} does not answer"
          description: The end of its log says why it exited. If it is running, check daemon.status_listen and daemon.allow.

      - alert: KilnNotScraped
        expr: absent(up{job="kiln"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job "kiln"
          description: Nothing would tell that a daemon is down. Give that name to the job that scrapes kiln.

      # A daemon that exits may be back before KilnDown fires.
      - alert: KilnRestarting
        expr: changes(process_start_time_seconds{job="kiln"}[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "kiln at {{ $labels.instance }} started {{ $value }} times in 30 minutes"
          description: Each exit loses the unfinished jobs. Read the log before each start, and the kernel's for Xid errors and the OOM killer.

      - alert: KilnCannotProve
        expr: kiln_prover_up == 0 and kiln_ready == 0
        for: 1m # outlasts a restart of the prover
        labels: {severity: critical}
        annotations:
          summary: "kiln at {{ $labels.instance }} has no prover, and no fallback that can prove"
          description: Calls wait until their deadline, and WinningPoSts are lost. kiln status says why the last prover ended. Mend the card, or set daemon.fallback and run kiln reload.

      - alert: KilnProverRestarted
        expr: increase(kiln_prover_restarts_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The prover at {{ $labels.instance }} ended unasked"
          description: Its jobs went to the next one. kiln status gives the reason. For "killed", look for the OOM killer in the kernel's log, and for a card's fault, for Xid errors.

      - alert: KilnFallbackInUse
        expr: increase(kiln_fallback_proofs_total{proof_kind!="winning_post"}[30m]) > 0 # a WinningPoSt goes there in any gap
        labels: {severity: warning}
        annotations:
          summary: "kiln at {{ $labels.instance }} had its fallback make a {{ $labels.proof_kind }}"
          description: It had no prover, the job failed there, or a WindowPoSt had taken five minutes. Read its log before "job sent to the fallback".

      - alert: KilnFallbackDown
        expr: kiln_fallback_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The fallback of kiln at {{ $labels.instance }} cannot prove"
          description: kiln status gives the reason. Check daemon.fallback here, and daemon.allow there.

      - alert: KilnReloadFailed
        expr: increase(kiln_reloads_total{result="failed"}[30m]) > 0 unless ignoring (result) increase(kiln_reloads_total{result="done"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "kiln at {{ $labels.instance }} could not reload"
          description: The old binary and settings go on, but a restart would take the new ones. Mend them or put the old ones back; the log has the error.

      - alert: KilnNotReady
        expr: kiln_ready == 0 unless kiln_prover_up == 0
        for: 30m # the first start hashes each preloaded key
        labels: {severity: warning}
        annotations:
          summary: "kiln at {{ $labels.instance }} has not been ready for 30 minutes"
          description: It is still loading keys, or draining. Check the disk that holds the keys.

  - name: kiln-proofs
    rules:
      - alert: KilnDeadlineAtRisk
        expr: increase(kiln_deadlines_at_risk_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A job at {{ $labels.instance }} was unfinished halfway to its deadline"
          description: The log's "a deadline is at risk" gives the time left and the jobs ahead. Put the PoSt keys in srs.preload, or set a card aside with gpus.post_devices.

      - alert: KilnPoStFailed
        expr: increase(cuzk_proofs_failed{proof_kind=~"window_post|winning_post"}[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.proof_kind }} failed at {{ $labels.instance }}"
          description: The status page gives the reason. Curio has probably spent its tries, so mend the cause and press Restart on the task before the deadline closes.

      - alert: KilnSectorDamaged
        expr: increase(kiln_bad_sectors_total[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A PoSt at {{ $labels.instance }} met a damaged sector"
          description: The status page names it. Lotus skips it. Curio loses its whole partition in every period, so move the sector's sealed file out of its storage path, and press Restart on the WindowPoSt task before the deadline closes.

      - alert: KilnPoStRefused
        expr: increase(kiln_requests_refused_total{queue=~"window_post|winning_post"}[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "kiln at {{ $labels.instance }} ended a call for a {{ $labels.queue }} before it had a job"
          description: The log's "request refused" or "upload dropped" says why. The caller may have given up waiting for room, or met a limit under [limits].

      # A node that stops waiting cancels its job, which is not counted as a failure.
      - alert: KilnPoStCancelled
        expr: increase(kiln_jobs_cancelled_by_kind_total{proof_kind=~"window_post|winning_post"}[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.proof_kind }} at {{ $labels.instance }} was cancelled before it had a proof"
          description: Its caller timed out or went away. Check in the node's log that the proof was made elsewhere.

      - alert: KilnProofsFailing
        expr: increase(kiln_job_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs at {{ $labels.instance }} failed with {{ $labels.cause }}"
          description: The status page lists the last failures with their reasons.

      # One bad sector among good ones is only KilnProofsFailing.
      - alert: KilnSealingFails
        expr: |
          increase(cuzk_proofs_failed{proof_kind=~"porep_c2|snap_update"}[30m]) >= 3
            and increase(cuzk_proofs_failed[30m]) > increase(cuzk_proofs_completed[30m])
        labels: {severity: critical}
        annotations:
          summary: "Most {{ $labels.proof_kind }} jobs at {{ $labels.instance }} fail"
          description: The status page lists the last failures with their reasons.

      # A long queue that moves is no fault.
      - alert: KilnJobStuck
        expr: kiln_oldest_job_age_seconds > 3600 and increase(cuzk_proofs_completed[1h]) == 0
        labels: {severity: warning}
        annotations:
          summary: "No {{ $labels.proof_kind }} has finished at {{ $labels.instance }} for an hour, though one is waiting"
          description: The status page shows which stage holds its partitions.

  - name: kiln-cards
    rules:
      - alert: KilnCardLost
        expr: kiln_gpu_in_service == 0
        labels: {severity: critical}
        annotations:
          summary: "Card {{ $labels.gpu }} at {{ $labels.instance }} is out of service"
          description: The status page gives its fault. It stays out until the daemon restarts, and the other cards have its work.

      # A daemon that starts after a card has left the bus never hears of it. CUDA then
      # renumbers the others, so only their count can be compared.
      - alert: KilnCardMissing
        expr: |
          count without (gpu) (kiln_gpu_in_service)
            < max_over_time(count without (gpu) (kiln_gpu_in_service)[1d:1m])
        labels: {severity: critical}
        annotations:
          summary: "kiln at {{ $labels.instance }} has fewer cards than it had in the last day"
          description: Compare nvidia-smi -L with the host's cards. If you removed one, silence this for a day.

      - alert: KilnCardFaults
        expr: increase(kiln_gpu_faults_total[1h]) > 0 and kiln_gpu_in_service == 1
        labels: {severity: warning}
        annotations:
          summary: "Card {{ $labels.gpu }} at {{ $labels.instance }} failed or gave a wrong result"
          description: The work was done again. Three failures in eight take the card out of service, so check its cooling, power and clocks.

      - alert: KilnCardUngrouped
        expr: kiln_gpu_ungrouped == 1 and kiln_gpu_in_service == 1
        labels: {severity: warning}
        annotations:
          summary: "Card {{ $labels.gpu }} at {{ $labels.instance }} proves each partition alone, which is slower"
          description: Three passes in a row that partitions shared gave wrong results. Check the card with kiln report, and run kiln reload.

  - name: kiln-keys
    rules:
      - alert: KilnPreloadFailed
        expr: kiln_failed_preloads > 0
        labels: {severity: critical}
        annotations:
          summary: "kiln at {{ $labels.instance }} could not prove with a key of srs.preload"
          description: It goes on with the other keys. The log's "a preload failed" has the cause. Mend that, and run kiln reload.

      - alert: KilnInsecureKey
        expr: kiln_key_info{origin!="published"}
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.circuit }} key at {{ $labels.instance }} is {{ $labels.origin }}"
          description: The network rejects its proofs. Put the published key in srs.param_cache, turn srs.allow_unpublished_keys off, and run kiln reload.

      # A key can be loaded and evicted between two scrapes.
      - alert: KilnInsecureProofs
        expr: increase(kiln_unpublished_key_proofs_total[30m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "kiln at {{ $labels.instance }} returned a {{ $labels.proof_kind }} that the network rejects"
          description: Its key is not the published one. Turn srs.allow_unpublished_keys off, and have the node ask again.

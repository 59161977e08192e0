version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    depguard:
      # The direction of imports, lowest layer first; docs/design.md has the same order.
      # A rule names its own packages (&name), and may use only names (*name) from the rules
      # before it. Tests, cmd and scripts may import anything.
      rules:
        sys:
          files: ["${config-path}/internal/sys/**", "!$test"]
          allow: [&sys github.com/kilnzk/kiln/internal/sys]
          <<: &layer
            list-mode: lax
            deny:
              - pkg: github.com/kilnzk/kiln/
                desc: imports point down the table in docs/design.md
        device:
          files: ["${config-path}/internal/device/**", "!${config-path}/internal/device/devicetest/**", "!$test"]
          allow: [&device github.com/kilnzk/kiln/internal/device, *sys]
          <<: *layer
        cuda:
          files: ["${config-path}/cuda/**", "${config-path}/internal/device/devicetest/**", "!$test"]
          allow: [&cuda github.com/kilnzk/kiln/cuda, *sys, *device]
          <<: *layer
        msm:
          files: ["${config-path}/msm/**", "!$test"]
          allow: [&msm github.com/kilnzk/kiln/msm, *sys, *device, *cuda]
          <<: *layer
        ntt:
          files: ["${config-path}/ntt/**", "!$test"]
          allow: [&ntt github.com/kilnzk/kiln/ntt, *sys, *device, *cuda]
          <<: *layer
        r1cs:
          files: ["${config-path}/internal/r1cs/**", "!${config-path}/internal/r1cs/testcircuit/**", "!$test"]
          allow: [&r1cs github.com/kilnzk/kiln/internal/r1cs, *sys]
          <<: *layer
        synth:
          files: ["${config-path}/synth/**", "${config-path}/internal/r1cs/testcircuit/**", "!$test"]
          allow: [&synth github.com/kilnzk/kiln/synth, *sys, *r1cs]
          <<: *layer
        snark:
          files: ["${config-path}/internal/snark/**", "!${config-path}/internal/snark/keys/**", "!$test"]
          allow: [&snark github.com/kilnzk/kiln/internal/snark$, &derivative github.com/kilnzk/kiln/internal/snark/derivative, &snarkpack github.com/kilnzk/kiln/internal/snark/snarkpack, *sys, *device, *r1cs]
          <<: *layer
        frontend:
          files: ["${config-path}/frontend/**", "!$test"]
          allow: [&frontend github.com/kilnzk/kiln/frontend, *sys, *device, *r1cs, *synth, *snark]
          <<: *layer
        backend:
          files: ["${config-path}/internal/backend/**", "!$test"]
          allow: [&backend github.com/kilnzk/kiln/internal/backend, *sys, *device, *cuda, *msm, *ntt, *r1cs, *synth, *snark, *derivative, *frontend]
          <<: *layer
        keys:
          files: ["${config-path}/internal/snark/keys/**", "!$test"]
          allow: [&keys github.com/kilnzk/kiln/internal/snark/keys, *sys, *r1cs, *snark, *derivative, *frontend, *backend]
          <<: *layer
        groth16:
          files: ["${config-path}/groth16/**", "!$test"]
          allow: [&groth16 github.com/kilnzk/kiln/groth16, *sys, *r1cs, *synth, *snark, *backend, *keys]
          <<: *layer
        testhook:
          files: ["${config-path}/internal/testhook/**", "!$test"]
          allow: [&testhook github.com/kilnzk/kiln/internal/testhook, *snark, *backend]
          <<: *layer
        engine:
          files: ["${config-path}/engine/**", "!$test"]
          allow: [&engine github.com/kilnzk/kiln/engine, *sys, *device, *r1cs, *synth, *snark, *backend, *keys, *groth16, *testhook, *frontend]
          <<: *layer
        fil:
          files: ["${config-path}/internal/fil/**", "!$test"]
          allow: [&fil github.com/kilnzk/kiln/internal/fil, *sys, *r1cs, *synth, *snark, *snarkpack, *keys]
          <<: *layer
        filecoin:
          files: ["${config-path}/filecoin/**", "!$test"]
          allow: [&filecoin github.com/kilnzk/kiln/filecoin, *sys, *r1cs, *synth, *snark, *snarkpack, *keys, *groth16, *testhook, *engine, *fil]
          <<: *layer
        trace:
          files: ["${config-path}/internal/trace/**", "${config-path}/timeline/**", "!$test"]
          allow: [&timeline github.com/kilnzk/kiln/timeline, &trace github.com/kilnzk/kiln/internal/trace, *sys, *device, *cuda, *engine]
          <<: *layer
        cuzk:
          files: ["${config-path}/internal/cuzk/**", "!$test"]
          allow: [&cuzk github.com/kilnzk/kiln/internal/cuzk, *sys, *device, *engine, *fil, *filecoin]
          <<: *layer
        daemon:
          files: ["${config-path}/daemon/**", "!$test"]
          allow: [&daemon github.com/kilnzk/kiln/daemon, *sys, *device, *testhook, *engine, *fil, *filecoin, *trace, *cuzk]
          <<: *layer
        bench:
          files: ["${config-path}/bench/**", "!$test"]
          allow: [&bench github.com/kilnzk/kiln/bench, *sys, *device, *cuda, *msm, *ntt, *synth, *backend, *keys, *groth16, *testhook, *engine, *fil, *filecoin, *trace, *cuzk]
          <<: *layer
        lotusworker:
          files: ["${config-path}/internal/lotusworker/**", "!$test"]
          allow: [*sys, *engine, *filecoin, *cuzk]
          <<: *layer
        lotus:
          files: ["${config-path}/lotus/**", "!${config-path}/lotus/chaintest/**", "!$test"]
          allow: [*sys, *engine, *filecoin, *cuzk, *daemon]
          <<: *layer
        gnark:
          files: ["${config-path}/gnark/**", "!$test"]
          allow: [github.com/kilnzk/kiln/gnark, *cuda, *msm, *engine, *frontend, *timeline]
          <<: *layer
    misspell:
      ignore-rules: [cancelled, cancelling]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: var-declaration
  exclusions:
    # Unchecked Close and print calls. What kiln writes goes through atomicfile, which checks.
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kilnzk/kiln]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

name: Bug
description: kiln failed, gave a wrong result, or did not do what its manual says.
body:
  - type: markdown
    attributes:
      value: Report a vulnerability in private, from the Security tab, and not here.
  - type: textarea
    id: problem
    attributes:
      label: What happened
      description: The command or call, what you expected, and the error or the log's lines. Remove tokens, and any miner id or address that you keep private.
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: kiln report
      description: >-
        Run `kiln report --out kiln-report.txt`, and attach the file. It has no miner id and no sector data.
        It proves on each card, so stop the daemon first, or name a free card with `--devices`.
        If you cannot run it, give the output of `kiln version` or `go list -m github.com/kilnzk/kiln`, and your card and driver.
    validations:
      required: true
  - type: input
    id: caller
    attributes:
      label: What calls kiln
      description: Curio, Lotus, damocles or gnark, with its version; or the command line.

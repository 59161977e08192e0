name: Report from a host
description: You hold Filecoin's published keys, or a card other than an H100 or H200. A report without problems helps too.
body:
  - type: textarea
    id: report
    attributes:
      label: kiln report
      description: >-
        Run `kiln report --out kiln-report.txt`, and attach the file. It has no miner id and no sector data.
        It proves on each card, so stop the daemon first, or name a free card with `--devices`.
    validations:
      required: true

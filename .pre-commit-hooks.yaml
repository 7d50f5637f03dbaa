- id: streamvcr-check
  name: streamvcr check
  description: Find secrets and damage in cassettes and stream snapshots
  entry: streamvcr check
  language: python
  files: (^|/)(cassettes/.*\.(json|ya?ml|toml)(\.gz)?|__snapshots__/.*\.jsonl)$

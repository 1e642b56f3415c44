flows:
  before_manifest:
    - read: inbox/
    - write: {path: out/before_manifest/, format: csv, old: keep}
  after_manifest:
    - read: inbox/
    - write: {path: out/after_manifest/, format: csv, old: keep}

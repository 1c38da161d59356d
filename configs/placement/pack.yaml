rule: pack

"""Opening, decoding and parsing files, whatever they hold."""

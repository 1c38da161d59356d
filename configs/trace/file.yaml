# A trace file, or a list of them. Naming one on the command line selects this.
file: null

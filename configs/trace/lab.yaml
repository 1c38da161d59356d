# The generated lab, which runs when no trace is given.
{}

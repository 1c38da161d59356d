# H100 SXM nodes with NVSwitch, and one NDR InfiniBand port for each GPU: the defaults.
{}

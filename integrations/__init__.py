"""One adapter a host. Each reads messages, writes a view back and makes calls; none decides anything."""

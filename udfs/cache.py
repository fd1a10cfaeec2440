def forget(session, entries): pass

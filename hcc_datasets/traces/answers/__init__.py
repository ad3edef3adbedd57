"""Find a trace's answer, and the places where its reasoning mentions that answer."""

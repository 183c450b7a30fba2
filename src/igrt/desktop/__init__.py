"""The Qt plumbing that both desktop modules share. It can be imported only inside Slicer."""

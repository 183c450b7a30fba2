"""The steps of the MVCT workflow, one for each panel."""

"""Inject faults while work goes on, then check that nothing was lost or done twice. Linux only."""

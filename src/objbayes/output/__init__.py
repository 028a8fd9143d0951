"""Tables, plots, reports and exports."""

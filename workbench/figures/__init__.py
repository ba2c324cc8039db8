"""Tables in; Plotly charts, heatmap overlays and HTML cards out. Each chart exists once."""

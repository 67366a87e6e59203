"""One penalised likelihood for a spectrum: its smooth shape, artefacts and peaks."""

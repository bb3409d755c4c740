"""What every source and sink must do. A connector joins through an entry in connectors.py."""

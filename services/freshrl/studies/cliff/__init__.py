"""The cliff walk study of exploration-conscious updates."""

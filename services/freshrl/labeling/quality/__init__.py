"""Quality control: gold questions, overlap and labeler weights."""

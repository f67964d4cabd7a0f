"""Password rotations, from request to proof."""

"""What every package needs: errors, options, arrays, files and text for terminals."""

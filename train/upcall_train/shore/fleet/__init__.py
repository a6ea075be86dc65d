"""Each buoy's status and daily presence, and the pages that show them."""

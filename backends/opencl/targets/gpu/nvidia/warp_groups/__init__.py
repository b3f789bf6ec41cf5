"""Large contractions on Hopper, where groups of four warps multiply straight from local memory (`wgmma`)."""

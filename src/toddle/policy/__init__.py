"""Networks: their shapes, their flat genomes, and the policy that acts."""

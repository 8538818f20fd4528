"""The first layer: from a study's file to the design that its run stores."""

"""What is written for people to look at: the HTML page, and the explanation of each finding."""

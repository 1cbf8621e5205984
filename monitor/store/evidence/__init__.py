"""Packets of bad calls, kept as pcap files, and what they sound like."""

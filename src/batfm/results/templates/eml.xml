<?xml version="1.0" encoding="UTF-8"?>
<eml:eml xmlns:eml="eml://ecoinformatics.org/eml-2.1.1" packageId="{{ id }}" system="http://gbif.org"
         scope="system" xml:lang="en">
  <dataset>
    <title>{{ title }}</title>
    <creator><organizationName>{{ publisher }}</organizationName></creator>
    <metadataProvider><organizationName>{{ publisher }}</organizationName></metadataProvider>
    <pubDate>{{ today }}</pubDate>
    <language>en</language>
    <abstract>
      <para>Bats identified from ultrasonic recordings and vetted by a person. A record is one taxon
      on one night, from noon to noon.
      {%- if square_degrees %} Positions are the centres of squares of {{ square_degrees }} degrees, to
      protect roosts.{% endif %}</para>
    </abstract>
    <intellectualRights>
      <para>Published under <ulink url="http://creativecommons.org/{{ licence_path }}/legalcode"><citetitle>{{ licence }}</citetitle></ulink>.</para>
    </intellectualRights>
    <contact><organizationName>{{ publisher }}</organizationName></contact>
  </dataset>
</eml:eml>

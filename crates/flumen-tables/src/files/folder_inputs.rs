//! Gathers what a run has read for a folder, as its manifest records it.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_base::{ContentHash, Result, cores, digest, parallel_map};
use flumen_graph::Old;
use flumen_taps::{Taps, hide_query};

use super::access::FileAccess;
use super::file_origins::FileOrigins;
use super::listing::path_variables;
use super::upstream::{UpstreamFolders, UpstreamPart};
use crate::history::part_names::{without_extensions, without_query};
use crate::history::{DeliveryRecord, FolderInputs, OldFolder, SecretHasher};
use crate::ids::{SegmentId, SourceId};
use crate::sink::{Provenance, SinkDefinition};
use crate::source::Delivery;

/// A run's [`FolderInputs`], and how its segments map to the deliveries in them.
pub(super) struct RunInputs {
    pub(super) inputs: FolderInputs,
    /// What each segment of the flow's own sources stands for.
    pub(super) by_segment: HashMap<(SourceId, SegmentId), UpstreamPart>,
    /// The segment of each delivery that the run reads itself, by its place.
    pub(super) segments: BTreeMap<usize, (SourceId, SegmentId)>,
    /// The parts of other folders by their names without serials, as version 1 knew them. Each has
    /// its content and the place of one of its deliveries.
    pub(super) part_names: HashMap<String, (ContentHash, Option<usize>)>,
    pub(super) upstream: UpstreamFolders,
    /// The names of the deliveries that the run reads itself.
    plain_files: HashSet<String>,
    secrets: SecretHasher,
}

impl RunInputs {
    /// `old` are the last run's inputs, which save decompressing a file twice.
    pub(super) fn gather(
        access: &FileAccess,
        sink: &SinkDefinition,
        provenance: &Provenance<'_>,
        old: &FolderInputs,
    ) -> Result<Self> {
        let keeps = sink.sink.options.old == Some(Old::Keep);
        let mut run = Self {
            inputs: FolderInputs {
                flow: Some(provenance.flow.into()),
                pipeline: provenance.pipeline.name.clone(),
                params: provenance.params.clone(),
                keeps,
                drops_fields: drops_fields(sink, provenance),
                ..FolderInputs::default()
            },
            by_segment: HashMap::new(),
            segments: BTreeMap::new(),
            part_names: HashMap::new(),
            upstream: UpstreamFolders::default(),
            plain_files: HashSet::new(),
            secrets: SecretHasher::new(old.salt.clone()),
        };
        for (name, value) in &provenance.secret_params {
            run.inputs
                .params
                .insert(name.clone(), run.secrets.hide(value));
        }
        run.add_deliveries(access, provenance)?;
        run.add_lookups(provenance)?;
        run.decode(provenance, old)?;
        run.inputs.salt = run.secrets.salt();

        let mut upstream_steps = Vec::new();
        for upstream in run.upstream.inputs() {
            upstream_steps.push((upstream.steps, &upstream.lookups));
            run.inputs.drops_fields |= upstream.drops_fields;
            // A folder that keeps no history holds only what its last parameters select.
            if !upstream.keeps {
                for (name, value) in upstream.params.clone() {
                    run.inputs.params.entry(name).or_insert(value);
                }
            }
        }
        run.inputs.steps = Some(digest(&(provenance.steps, upstream_steps))?);
        Ok(run)
    }

    /// Replaces the secrets that a manifest of version 1 holds by their hashes, as this run has its
    /// own. Version 1 took a URL for the same file whatever its variables were.
    pub(super) fn hide_version_1_secrets(
        &mut self,
        access: &FileAccess,
        provenance: &Provenance<'_>,
        old: &mut OldFolder,
    ) {
        if !old.is_upgraded() {
            return;
        }
        for file in &mut old.inputs.deliveries {
            if let Some(name) = file.version_1_name.take() {
                file.secret = self.hash_hidden(&access.services.taps, &hide_query(&name));
            }
        }
        let of_parts = old.parts.iter_mut().map(|part| &mut part.origin.params);
        for (name, value) in of_parts.chain([&mut old.inputs.params]).flatten() {
            if provenance.secret_params.contains_key(name) || without_query(value) != value {
                *value = self.secrets.hide(value);
            }
        }
        self.inputs.salt = self.secrets.salt();
    }

    /// Whether a delivery of the last run came through another flow's single file, which had origins
    /// then and has none now, or the other way round.
    pub(super) fn is_untraceable(&self, old: &DeliveryRecord) -> bool {
        match &old.via {
            _ if old.gone => false,
            Some(file) => self.upstream.get(file).is_none() && self.plain_files.contains(file),
            None => self.upstream.get(&old.name).is_some(),
        }
    }

    /// A hash of what a delivery's name leaves out of its URL: the query, and the variables' values.
    fn hash_hidden(&mut self, taps: &Taps, url: &str) -> Option<ContentHash> {
        let mut hidden = url[without_query(url).len()..].to_owned();
        for variable in path_variables(url) {
            hidden.extend(["\0", taps.variable(variable).unwrap_or_default()]);
        }
        (!hidden.is_empty()).then(|| self.secrets.hash(&hidden))
    }

    fn add_deliveries(&mut self, access: &FileAccess, provenance: &Provenance<'_>) -> Result<()> {
        let taps = &access.services.taps;
        // Two sources may have the same file.
        let mut places: HashMap<(&str, ContentHash), usize> = HashMap::new();
        for &id in provenance.own {
            let source = &provenance.sources[id];
            let is_summarised = !provenance.copied.contains(&id);
            for segment in source.segments() {
                let delivery = source.delivery(segment.id)?;
                let deliveries = &mut self.inputs.deliveries;
                if let Some(address) = delivery.part
                    && provenance.pipeline.files_with_origins.contains(address)
                    && let Some(origins) = FileOrigins::read(taps, address)?
                    && origins.file == source.recorded(segment.id).hash
                {
                    let part = self.upstream.follow_file(
                        delivery.name,
                        origins,
                        is_summarised,
                        deliveries,
                    );
                    self.by_segment
                        .extend(part.map(|part| ((id, segment.id), part)));
                    continue;
                }
                if let Some(address) = delivery.part
                    && let Some(part) =
                        (self.upstream).follow(access, address, is_summarised, deliveries)?
                {
                    let first = part.deliveries.iter().next();
                    (self.part_names).insert(delivery.name.into(), (delivery.content, first));
                    let name = Some(delivery.name.into());
                    self.by_segment
                        .insert((id, segment.id), UpstreamPart { name, ..part });
                    continue;
                }
                let next = deliveries.len();
                let place = *places
                    .entry((delivery.name, delivery.content))
                    .or_insert(next);
                if place == next {
                    let record = self.record(taps, &delivery);
                    self.plain_files.insert(record.name.clone());
                    self.inputs.deliveries.push(record);
                    self.segments.insert(place, (id, segment.id));
                }
                self.inputs.deliveries[place].summarised &= is_summarised;
                let part = UpstreamPart {
                    deliveries: [place].into_iter().collect(),
                    ..UpstreamPart::default()
                };
                self.by_segment.insert((id, segment.id), part);
            }
        }
        Ok(())
    }

    fn record(&mut self, taps: &Taps, delivery: &Delivery<'_>) -> DeliveryRecord {
        DeliveryRecord {
            secret: self.hash_hidden(taps, delivery.name),
            size: delivery.size,
            earlier: Vec::from_iter(delivery.grown_from),
            empty: delivery.is_empty,
            summarised: true,
            ..DeliveryRecord::new(without_query(delivery.name), delivery.content)
        }
    }

    fn add_lookups(&mut self, provenance: &Provenance<'_>) -> Result<()> {
        for id in provenance.inputs {
            if provenance.own.contains(id) {
                continue;
            }
            let source = &provenance.sources[*id];
            for segment in source.segments() {
                let delivery = source.delivery(segment.id)?;
                let name = without_query(delivery.name).into();
                self.inputs.lookups.insert(name, delivery.content);
            }
        }
        Ok(())
    }

    /// Gives deliveries the hashes of their decoded bytes. That reads a file again, so where no
    /// folder has `old: keep`, it is only done for what may be a compressed form of an old file.
    fn decode(&mut self, provenance: &Provenance<'_>, old: &FolderInputs) -> Result<()> {
        let deliveries = &mut self.inputs.deliveries;
        let known: HashMap<ContentHash, &DeliveryRecord> = (old.deliveries.iter())
            .map(|file| (file.stored_content(), file))
            .collect();
        let names: HashSet<&str> = deliveries.iter().map(|file| &*file.name).collect();
        let contents: HashSet<ContentHash> = deliveries.iter().map(|file| file.content).collect();
        let has_gone = |file: &&DeliveryRecord| {
            !names.contains(&*file.name) || !contents.contains(&file.stored_content())
        };
        let gone_stems: HashMap<&str, &str> = (old.deliveries.iter().filter(has_gone))
            .map(|file| (without_extensions(&file.name), &*file.name))
            .collect();

        let is_archived = self.inputs.keeps || provenance.pipeline.has_archive;
        let mut decoded = Vec::new();
        let mut unknown = Vec::new();
        for (&place, &segment) in &self.segments {
            let file = &deliveries[place];
            let before = known.get(&file.content);
            let may_replace = gone_stems
                .get(without_extensions(&file.name))
                .is_some_and(|&name| name != file.name);
            if file.size.is_some() {
                continue;
            } else if let Some((content, size)) =
                before.and_then(|old| Some((old.content, old.size?)))
            {
                decoded.push((place, (content, size)));
            } else if is_archived || before.is_none() && may_replace {
                unknown.push((place, segment));
            }
        }
        let sources = provenance.sources;
        decoded.extend(parallel_map(
            &unknown,
            cores(),
            |&(place, (id, segment))| Ok((place, sources[id].decoded_content(segment)?)),
        )?);
        for (place, (content, size)) in decoded {
            let file = &mut deliveries[place];
            file.stored = (content != file.content).then_some(file.content);
            file.content = content;
            file.size = Some(size);
        }
        Ok(())
    }
}

/// Whether a sink's rows are summaries, or lack a field of the flow's own inputs. A field that has
/// only been renamed counts as lacking.
fn drops_fields(sink: &SinkDefinition, provenance: &Provenance<'_>) -> bool {
    let names = sink.written.schema.fields().iter();
    let names = names.map(|field| field.name()).chain(&sink.partition_by);
    let written: HashSet<String> = names.map(|name| name.to_lowercase()).collect();
    provenance.own.iter().any(|id| {
        let mut fields = provenance.sources[*id].schema().arrow.fields().iter();
        !provenance.copied.contains(id)
            || fields.any(|field| !written.contains(&field.name().to_lowercase()))
    })
}

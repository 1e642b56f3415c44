//! Gathers what a run has read for a folder, as its manifest records it.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_base::{ContentHash, Result, cores, digest, parallel_map};
use flumen_taps::Taps;
use uuid::Uuid;

use super::access::FileAccess;
use super::listing::path_variables;
use super::upstream::{UpstreamFolders, UpstreamPart};
use crate::history::part_names::{without_extensions, without_query};
use crate::history::{DeliveryRecord, FolderInputs};
use crate::ids::{SegmentId, SourceId};
use crate::sink::Provenance;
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
}

impl RunInputs {
    /// `old` are the last run's inputs, which save decompressing a file twice.
    pub(super) fn gather(
        access: &FileAccess,
        provenance: &Provenance<'_>,
        keeps: bool,
        old: &FolderInputs,
    ) -> Result<Self> {
        let mut run = Self {
            inputs: FolderInputs {
                flow: Some(provenance.flow.into()),
                pipeline: provenance.pipeline.name.clone(),
                params: provenance.params.clone(),
                key: old.key.clone(),
                keeps,
                ..FolderInputs::default()
            },
            by_segment: HashMap::new(),
            segments: BTreeMap::new(),
            part_names: HashMap::new(),
            upstream: UpstreamFolders::default(),
        };
        for (name, value) in &provenance.secret_params {
            let hash = run.hash_secret(value);
            run.inputs.params.insert(name.clone(), format!("#{hash}"));
        }
        run.add_deliveries(access, provenance)?;
        run.add_lookups(provenance)?;
        run.decode(provenance, old)?;

        let mut upstream_steps = Vec::new();
        for upstream in run.upstream.inputs() {
            upstream_steps.push((upstream.steps, &upstream.lookups));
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

    /// A hash that shows whether a secret has changed, and that no other folder's hashes share.
    fn hash_secret(&mut self, secret: &str) -> ContentHash {
        let key = &mut self.inputs.key;
        let key = key.get_or_insert_with(|| Uuid::new_v4().simple().to_string());
        let keyed = blake3::keyed_hash(blake3::hash(key.as_bytes()).as_bytes(), secret.as_bytes());
        ContentHash::of_bytes(keyed.as_bytes())
    }

    fn add_deliveries(&mut self, access: &FileAccess, provenance: &Provenance<'_>) -> Result<()> {
        // Two sources may have the same file.
        let mut places: HashMap<(&str, ContentHash), usize> = HashMap::new();
        for &id in provenance.own {
            let source = &provenance.sources[id];
            let is_summarised = !provenance.copied.contains(&id);
            for segment in source.segments() {
                let delivery = source.delivery(segment.id)?;
                let deliveries = &mut self.inputs.deliveries;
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
                    let record = self.record(&access.services.taps, &delivery);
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
        let name = without_query(delivery.name);
        let mut hidden = delivery.name[name.len()..].to_owned();
        for variable in path_variables(delivery.name) {
            hidden.extend(["\0", taps.variable(variable).unwrap_or_default()]);
        }
        DeliveryRecord {
            secret: (!hidden.is_empty()).then(|| self.hash_secret(&hidden)),
            size: delivery.size,
            earlier: Vec::from_iter(delivery.grown_from),
            empty: delivery.is_empty,
            summarised: true,
            ..DeliveryRecord::new(name, delivery.content)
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
